//! Columns of figures with a name after them.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

/// The styles of text for a terminal. The default has none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Palette {
    pub(super) heading: Style,
    pub(super) name: Style,
    pub(super) faint: Style,
}

impl Palette {
    /// Styles that read well on both light and dark backgrounds.
    pub const COLOR: Self = Self {
        heading: Style::new().bold(),
        name: AnsiColor::Cyan.on_default(),
        faint: Style::new().dimmed(),
    };
}

/// The figures are aligned right. The last column is a name of any length, and is not padded.
pub(crate) struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(super) fn new(headings: &[&str]) -> Self {
        Self { rows: vec![headings.iter().map(|&heading| heading.to_owned()).collect()] }
    }

    pub(super) fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows.len() == 1
    }

    /// Writes the columns that have something below their heading.
    pub(super) fn write(
        &self,
        out: &mut dyn Write,
        indent: usize,
        palette: &Palette,
    ) -> io::Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let figures = self.rows[0].len() - 1;
        let width = |column: usize| {
            let widest = self.rows[1..].iter().map(|row| row[column].chars().count()).max();
            Some((column, widest.filter(|&width| width > 0)?.max(self.rows[0][column].len())))
        };
        let widths: Vec<_> = (0..figures).filter_map(width).collect();
        for (place, row) in self.rows.iter().enumerate() {
            let (line, name) = match place {
                0 => (palette.heading, Style::new()),
                _ => (Style::new(), palette.name),
            };
            write!(out, "{:indent$}{line}", "")?;
            for &(column, width) in &widths {
                write!(out, "{:>width$}  ", row[column])?;
            }
            writeln!(out, "{name}{}{name:#}{line:#}", row[figures])?;
        }
        Ok(())
    }
}

/// A cell that stays empty for 0, so that a column of them is left out.
pub(super) fn unless_zero(value: u64, show: impl FnOnce(u64) -> String) -> String {
    if value == 0 { String::new() } else { show(value) }
}

pub(super) fn count(number: u64) -> String {
    super::Count(number, "").to_string()
}
