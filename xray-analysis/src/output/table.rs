//! Columns of figures with a name after them.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::text::Count;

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
    /// The headings are separated by `, `.
    pub(super) fn new(headings: &str) -> Self {
        Self { rows: vec![headings.split(", ").map(str::to_owned).collect()] }
    }

    pub(super) fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }

    /// A row with no figures.
    pub(super) fn remark(&mut self, text: String) {
        self.row(std::iter::repeat_n(String::new(), self.rows[0].len() - 1).chain([text]));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows.len() == 1
    }

    /// The headings and the rows, without the columns that have nothing below their heading.
    pub(super) fn into_rows(mut self) -> Vec<Vec<String>> {
        for column in (0..self.rows[0].len() - 1).rev() {
            if self.rows[1..].iter().all(|row| row[column].is_empty()) {
                self.rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        self.rows
    }

    /// Writes nothing if there is no row.
    pub(super) fn write(
        self,
        out: &mut dyn Write,
        indent: usize,
        palette: &Palette,
    ) -> io::Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let rows = self.into_rows();
        let figures = rows[0].len() - 1;
        let width =
            |column: usize| rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max);
        let widths: Vec<_> = (0..figures).map(width).collect();
        for (index, row) in rows.iter().enumerate() {
            let (line, name) = match index {
                0 => (palette.heading, Style::new()),
                _ => (Style::new(), palette.name),
            };
            write!(out, "{:indent$}{line}", "")?;
            for (cell, width) in row.iter().zip(&widths) {
                write!(out, "{cell:>width$}  ")?;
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
    Count(number, "").to_string()
}
