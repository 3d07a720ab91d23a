//! Load for mini-redis, a tokio service: its server and eight of its clients, over loopback.

use mini_redis::{client, server};

#[tokio::main(flavor = "current_thread")]
async fn main() -> mini_redis::Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(server::run(listener, std::future::pending::<()>()));
    let clients = (0..8).map(|id| tokio::spawn(requests(address, id))).collect::<Vec<_>>();
    for client in clients {
        println!("{}", client.await??);
    }
    Ok(())
}

async fn requests(address: std::net::SocketAddr, id: u32) -> mini_redis::Result<usize> {
    let (mut client, mut bytes) = (client::connect(address).await?, 0);
    for number in 0..12_000 {
        let key = format!("{id}/{}", number % 100);
        client.set(&key, number.to_string().into()).await?;
        bytes += client.get(&key).await?.map_or(0, |value| value.len());
    }
    Ok(bytes)
}
