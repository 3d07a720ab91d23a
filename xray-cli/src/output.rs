//! Where results and messages go.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result, bail};
use atomic_write_file::OpenOptions;
use xray_analysis::Input;
use xray_analysis::render::Palette;

use crate::changed_files::unless_changed;
use crate::progress;

const BUFFER_SIZE: usize = 1 << 16;

/// Writes a line to standard error, which may be closed.
pub fn tell(kind: &str, message: impl Display) {
    progress::suspend(|| _ = writeln!(io::stderr(), "{kind}: {message}"));
}

/// Whether the reader of the output has gone, as `head` does once it has enough.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

pub fn unless_closed_pipe(result: Result<()>) -> Result<()> {
    result.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

#[derive(clap::Args)]
pub struct OutputArgs {
    /// Write to this file, which only you can read, and not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl OutputArgs {
    pub fn file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != Path::new("-"))
    }

    pub fn is_terminal(&self) -> bool {
        self.file().is_none() && io::stdout().is_terminal()
    }

    pub fn set_file(&mut self, path: PathBuf) {
        self.output = Some(path);
    }

    /// Fails if an output that is not for reading would go to a terminal.
    pub fn refuse_terminal(&self, example: &str) -> Result<()> {
        if self.is_terminal() {
            bail!("this output is not for a terminal; write it to a file, as with `-o {example}`");
        }
        Ok(())
    }

    /// Gives `write` the output, which must be none of `inputs`. A file is replaced only once
    /// `write` has succeeded, and only if the inputs did not change meanwhile.
    pub fn write<T>(
        &self,
        inputs: &[Input],
        write: impl FnOnce(&mut (dyn Write + Send), &Palette) -> Result<T>,
    ) -> Result<T> {
        let write = |out: &mut (dyn Write + Send), palette: &Palette| {
            unless_changed(inputs, || write(out, palette))
        };
        let Some(path) = self.file() else {
            let has_color = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
            let palette = if has_color { Palette::COLOR } else { Palette::default() };
            return buffered(Stdout, &palette, write);
        };
        let failed = || format!("cannot write `{}`", path.display());
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return buffered(File::create(path).with_context(failed)?, &Palette::default(), write);
        }
        let is_output =
            |input: &Path| input.is_file() && same_file::is_same_file(input, path).unwrap_or(false);
        if inputs.iter().filter_map(Input::path).any(is_output) {
            bail!("`{}` is an input; choose another file for the output", path.display());
        }
        let target =
            fs::canonicalize(path).or_else(|_| std::path::absolute(path)).with_context(failed)?;
        let mut file = owner_only().open(target).with_context(failed)?;
        let result = buffered(&mut file, &Palette::default(), write)?;
        file.commit().with_context(failed)?;
        Ok(result)
    }
}

fn owner_only() -> OpenOptions {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    {
        use std::os::unix::fs::OpenOptionsExt as _;

        use atomic_write_file::unix::OpenOptionsExt as _;
        options.preserve_mode(false).preserve_owner(false).mode(0o600);
    }
    options
}

fn buffered<T>(
    out: impl Write + Send,
    palette: &Palette,
    write: impl FnOnce(&mut (dyn Write + Send), &Palette) -> Result<T>,
) -> Result<T> {
    let mut out = BufWriter::with_capacity(BUFFER_SIZE, out);
    let result = write(&mut out, palette)?;
    out.flush().context("cannot write the output")?;
    progress::finish();
    Ok(result)
}

/// Standard output. It may reach the bar's terminal, if only through a pager, so it ends the bar.
struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        progress::finish();
        io::stdout().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
