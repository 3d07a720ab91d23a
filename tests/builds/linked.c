unsigned run(void);

int main(void) { return run() != 105; }
