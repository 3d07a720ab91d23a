//! What `xray top` shows, and the keys that change it.

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{self, Paragraph, Table};
use xray_analysis::Figure;
use xray_analysis::render::{Count, Text};

use super::sample::{Row, Sample};

const COLUMNS: [&str; 6] = ["calls/s", "total", "self", "median", "p99", "function"];
const NAME_COLUMN: usize = 5;
const KEYS: &str = "← → or 1-6 sort   r reverse   ↑ ↓ scroll   s snapshot   q quit";

pub struct Screen {
    pid: u32,
    sample: Option<Sample>,
    sorted_by: usize,
    is_reversed: bool,
    first_row: usize,
    message: String,
}

impl Screen {
    pub fn new(pid: u32) -> Self {
        Self {
            pid,
            sample: None,
            sorted_by: 2,
            is_reversed: false,
            first_row: 0,
            message: String::new(),
        }
    }

    pub fn show(&mut self, sample: Sample) {
        self.sample = Some(sample);
    }

    pub fn say(&mut self, message: String) {
        self.message = message;
    }

    pub fn press(&mut self, key: KeyCode) {
        match key {
            KeyCode::Left => self.sorted_by = (self.sorted_by + NAME_COLUMN) % COLUMNS.len(),
            KeyCode::Right => self.sorted_by = (self.sorted_by + 1) % COLUMNS.len(),
            KeyCode::Char(digit @ '1'..='6') => self.sorted_by = digit as usize - '1' as usize,
            KeyCode::Char('r') => self.is_reversed ^= true,
            KeyCode::Up => self.first_row = self.first_row.saturating_sub(1),
            KeyCode::Down => self.first_row += 1,
            _ => {}
        }
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>) {
        let heading = self.heading();
        let heights = [
            Constraint::Length(heading.len() as u16 + 1),
            Constraint::Fill(1),
            Constraint::Length(2),
        ];
        let [top, middle, bottom] = Layout::vertical(heights).areas(frame.area());
        frame.render_widget(Paragraph::new(heading), top);
        frame.render_widget(self.table(middle.height.saturating_sub(1).into()), middle);
        let footer = vec![Line::from(Text(&self.message).to_string()), Line::from(KEYS).dim()];
        frame.render_widget(Paragraph::new(footer), bottom);
    }

    fn heading(&self) -> Vec<Line<'static>> {
        let pid = self.pid;
        let Some(sample) = &self.sample else {
            return vec![format!("process {pid}: tracing...").into()];
        };
        let (program, length) = (Text(&sample.program), sample.clock.readable(sample.length));
        let mut lines =
            vec![Line::from(format!("{program} (pid {pid}), the last {length}")).bold()];
        if sample.rows.is_empty() {
            lines.push("no traced call ended".into());
        }
        lines.extend(sample.notices.iter().map(|notice| Line::from(notice.clone()).dim()));
        lines
    }

    fn table(&mut self, height: usize) -> Table<'static> {
        let mut rows = Vec::new();
        if let Some(sample) = &self.sample {
            let mut sorted = Vec::from_iter(&sample.rows);
            sorted.sort_by_key(|row| {
                (figures(row).get(self.sorted_by).map(|figure| !figure.value), &row.name)
            });
            if self.is_reversed {
                sorted.reverse();
            }
            self.first_row = self.first_row.min(sorted.len().saturating_sub(height));
            rows.extend(
                sorted.iter().skip(self.first_row).take(height).map(|row| cells(sample, row)),
            );
        }
        let title = |(index, name): (usize, &str)| {
            let title = Line::from(name.to_owned()).bold();
            aligned(index, if index == self.sorted_by { title.reversed() } else { title })
        };
        let widths = [Constraint::Length(10); NAME_COLUMN].into_iter().chain([Constraint::Fill(1)]);
        Table::new(rows, widths)
            .column_spacing(2)
            .header(widgets::Row::new(COLUMNS.into_iter().enumerate().map(title)))
    }
}

fn figures(row: &Row) -> [Figure; NAME_COLUMN] {
    [row.calls_per_second, row.total_time, row.self_time, row.median, row.p99]
}

fn cells(sample: &Sample, row: &Row) -> widgets::Row<'static> {
    let [calls, times @ ..] = figures(row);
    let name = format!("{}{}", Text(&row.name), if row.is_async { " (async)" } else { "" });
    let texts = [calls.text(|calls| Count(calls, "").to_string())]
        .into_iter()
        .chain(times.map(|it| it.text(|ticks| sample.clock.readable(ticks))));
    widgets::Row::new(
        texts.chain([name]).enumerate().map(|(index, text)| aligned(index, text.into())),
    )
}

fn aligned(column: usize, line: Line<'static>) -> Line<'static> {
    if column == NAME_COLUMN { line } else { line.right_aligned() }
}
