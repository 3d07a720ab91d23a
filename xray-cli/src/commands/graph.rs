//! `xray graph`.

use anyhow::Result;
use xray_analysis::render::dot::{self, Marking, Style};
use xray_analysis::{CallGraph, Statistic, View};

use crate::reading::ReportArgs;
use crate::values::stat_or;

/// Who calls whom, in Graphviz's DOT
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xray graph run.xray -e count -v sum -b sum | dot -Tsvg > calls.svg
  xray graph run.xray -W handle -e 99p -o handle.dot")]
pub struct Args {
    #[command(flatten)]
    style: StyleArgs,
    #[command(flatten)]
    common: ReportArgs,
}

/// The alias keeps clap from taking `None` for a flag that was not given.
type Shown = Option<Statistic>;

const NONE: &[(&str, Shown)] = &[("none", None)];

#[derive(clap::Args)]
pub struct StyleArgs {
    /// What to label edges with
    #[arg(short, long, value_name = "STAT", default_value = "none", value_parser = stat_or(NONE, Some))]
    edge_label: Shown,
    /// What to label functions with
    #[arg(short, long, value_name = "STAT", default_value = "none", value_parser = stat_or(NONE, Some))]
    vertex_label: Shown,
    /// What to colour edges by
    #[arg(short, long, alias = "edge-color", value_name = "STAT", default_value = "none", value_parser = stat_or(NONE, Some))]
    color_edges: Shown,
    /// What to colour functions by
    #[arg(short = 'b', long, alias = "vertex-color", value_name = "STAT", default_value = "none", value_parser = stat_or(NONE, Some))]
    color_vertices: Shown,
    /// Cut names to this many characters
    #[arg(short = 't', long, value_name = "N", default_value_t = 40)]
    vertex_label_trun: usize,
}

impl StyleArgs {
    pub fn style(&self) -> Style {
        Style {
            edges: Marking { label: self.edge_label, color: self.color_edges },
            functions: Marking { label: self.vertex_label, color: self.color_vertices },
            name_length: self.vertex_label_trun,
        }
    }

    /// The graph of `view`, with the statistics that this style shows.
    pub fn graph(&self, view: &View<'_>) -> Result<CallGraph> {
        let Style { edges, functions, .. } = self.style();
        Ok(CallGraph::of(view, &edges.statistics(), &functions.statistics())?)
    }
}

impl Args {
    pub fn run(self) -> Result<()> {
        self.common.report(|out, view, _| {
            Ok(dot::graph(out, view.log(), &self.style.graph(view)?, &self.style.style())?)
        })
    }
}
