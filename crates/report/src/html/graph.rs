//! Kernels and the channels between them, from top to bottom in the order of the data.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use fpgart_base::ChannelReport;
use maud::{Markup, html};

use super::layout::{self, Edge, Layout, Point};
use super::{bar, table};
use crate::ChannelSet;
use crate::model::sum;

/// With more links than this, the copies of a kernel are drawn as one. If there are still too
/// many, those that carry most are drawn.
const MOST_LINKS: usize = 48;
/// What a window of 1,300 pixels leaves. The copies of a wider graph's kernels are drawn as one too.
const WIDEST: f64 = 1200.0;
const LONGEST_NAME: usize = 24;
const LINES_IN_A_LABEL: usize = 4;
/// The width of a letter and the height of a line, in the fonts of the style sheet.
const LETTER: f64 = 7.3;
const LINE: f64 = 14.0;
const NODE_HEIGHT: f64 = 28.0;
const BETWEEN_LAYERS: f64 = 22.0;

/// The channels from one node to another.
struct Link<'a> {
    ends: [&'a str; 2],
    channels: Vec<&'a ChannelReport>,
}

fn ends(channel: &ChannelReport) -> [&str; 2] {
    [
        channel.writer.as_deref().unwrap_or("(no writer)"),
        channel.reader.as_deref().unwrap_or("(no reader)"),
    ]
}

fn without_index(name: &str) -> &str {
    name.split('[').next().unwrap_or(name)
}

fn items<'a>(channels: impl IntoIterator<Item = &'a &'a ChannelReport>) -> u64 {
    sum(channels.into_iter().map(|channel| Some(channel.moved))).unwrap_or(0)
}

fn counted(name: &str, count: usize) -> String {
    let is_long = name.chars().count() > LONGEST_NAME;
    let name = if is_long { format!("{name:.0$}…", LONGEST_NAME - 1) } else { name.into() };
    if count > 1 { format!("{name} × {count}") } else { name }
}

fn width_of(text: &str) -> f64 {
    text.chars().count() as f64 * LETTER
}

impl Link<'_> {
    /// A line for each channel or array of channels.
    fn label(&self) -> Vec<String> {
        let mut arrays: BTreeMap<&str, Vec<&ChannelReport>> = BTreeMap::new();
        self.channels
            .iter()
            .for_each(|it| arrays.entry(without_index(&it.name)).or_default().push(it));
        let line = |(array, all): (&&str, &Vec<&ChannelReport>)| {
            let name = if all.len() == 1 { &all[0].name } else { *array };
            format!("{}: {}", counted(name, all.len()), items(all))
        };
        let mut lines: Vec<String> = arrays.iter().map(line).collect();
        if lines.len() > LINES_IN_A_LABEL {
            lines.splice(
                LINES_IN_A_LABEL - 1..,
                [format!("{} more", arrays.len() + 1 - LINES_IN_A_LABEL)],
            );
        }
        lines
    }

    fn class(&self) -> &'static str {
        match self.channels.iter().any(|channel| channel.depth > channel.declared_depth) {
            true => "deepened",
            false if items(&self.channels) == 0 => "unused",
            false => "used",
        }
    }
}

struct Graph<'a> {
    /// Each with its text.
    nodes: Vec<(&'a str, String)>,
    /// Each with the positions of its nodes, and its label.
    links: Vec<(Link<'a>, [usize; 2], Vec<String>)>,
    hidden_links: usize,
    layout: Layout,
}

impl<'a> Graph<'a> {
    fn of(channels: &'a [ChannelReport], node_of: fn(&str) -> &str) -> Self {
        let mut by_ends: BTreeMap<[&str; 2], Vec<&ChannelReport>> = BTreeMap::new();
        let mut copies: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for channel in channels {
            by_ends.entry(ends(channel).map(node_of)).or_default().push(channel);
            for kernel in ends(channel) {
                copies.entry(node_of(kernel)).or_default().insert(kernel);
            }
        }
        let mut all: Vec<Link<'_>> =
            by_ends.into_iter().map(|(ends, channels)| Link { ends, channels }).collect();
        all.sort_by_key(|link| (link.class() != "deepened", Reverse(items(&link.channels))));
        let hidden_links = all.len().saturating_sub(MOST_LINKS);
        all.truncate(MOST_LINKS);
        let names: Vec<&str> =
            BTreeSet::from_iter(all.iter().flat_map(|link| link.ends)).into_iter().collect();
        let nodes: Vec<_> =
            names.iter().map(|&name| (name, counted(name, copies[name].len()))).collect();
        let complete = |link: Link<'a>| {
            let (places, label) =
                (link.ends.map(|end| names.partition_point(|&it| it < end)), link.label());
            (link, places, label)
        };
        let links: Vec<_> = all.into_iter().map(complete).collect();
        let edge = |(_, [from, to], label): &(_, [usize; 2], Vec<String>)| {
            let widest = label.iter().map(|line| width_of(line)).fold(0.0, f64::max);
            Edge { from: *from, to: *to, label_width: widest }
        };
        let widths: Vec<f64> = nodes.iter().map(|(_, text)| node_width(text)).collect();
        let layout = layout::place(&widths, &Vec::from_iter(links.iter().map(edge)));
        Self { nodes, links, hidden_links, layout }
    }

    /// The top and the bottom of each layer.
    fn bands(&self) -> Vec<[f64; 2]> {
        let mut heights: Vec<f64> =
            (0..self.layout.layers).map(|it| if it % 2 == 0 { NODE_HEIGHT } else { 0.0 }).collect();
        for ((_, _, label), points) in self.links.iter().zip(&self.layout.edges) {
            let height = &mut heights[points[0].layer];
            *height = height.max(label.len() as f64 * LINE);
        }
        let band = |top: &mut f64, height: f64| {
            let band = [*top, *top + height];
            *top += height + BETWEEN_LAYERS;
            Some(band)
        };
        heights.into_iter().scan(2.0, band).collect()
    }

    fn arrow(&self, number: usize, bands: &[[f64; 2]]) -> Markup {
        let ((link, places, label), points) = (&self.links[number], &self.layout.edges[number]);
        let [from, to] =
            places.map(|node| (self.layout.nodes[node], node_width(&self.nodes[node].1)));
        let (upper, lower) = if from.0.layer <= to.0.layer { (from, to) } else { (to, from) };
        // An edge leaves its node on the side towards which it goes.
        let towards = |(node, width): (Point, f64), next: &Point| {
            node.x + ((next.x - node.x) / 4.0).clamp(-width * 0.4, width * 0.4)
        };
        let (mut x, mut y) = (towards(upper, &points[0]), bands[upper.0.layer][1]);
        let [top, bottom] = bands[points[0].layer];
        let mut path = String::new();
        if places[0] == places[1] {
            let _ =
                write!(path, "M{:.1},{y} C{0:.1},{top} {:.1},{top} {1:.1},{y}", x - 9.0, x + 9.0);
        } else {
            let _ = write!(path, "M{x:.1},{y}");
            let end = (towards(lower, &points[points.len() - 1]), [bands[lower.0.layer][0]; 2]);
            for (next_x, [top, bottom]) in
                points.iter().map(|it| (it.x, bands[it.layer])).chain([end])
            {
                let middle = (y + top) / 2.0;
                let _ = write!(path, " C{x:.1},{middle} {next_x:.1},{middle} {next_x:.1},{top}");
                let _ = if bottom > top { write!(path, " V{bottom}") } else { Ok(()) };
                (x, y) = (next_x, bottom);
            }
        }
        let goes_up = from.0.layer > to.0.layer;
        let first_line = (top + bottom - label.len() as f64 * LINE) / 2.0;
        let width = label.iter().map(|line| width_of(line)).fold(0.0, f64::max);
        html! {
            g class={ "link " (link.class()) } {
                title { (link.ends[0]) " to " (link.ends[1]) }
                path d=(path) marker-start=[goes_up.then_some("url(#tip)")] marker-end=[(!goes_up).then_some("url(#tip)")] {}
                rect x=(format!("{:.1}", points[0].x - width / 2.0)) y=(first_line) width=(format!("{width:.1}")) height=(label.len() as f64 * LINE) {}
                @for (row, line) in label.iter().enumerate() {
                    text x=(format!("{:.1}", points[0].x)) y=(first_line + (row as f64 + 0.8) * LINE) { (line) }
                }
            }
        }
    }
}

fn node_width(text: &str) -> f64 {
    width_of(text) + 24.0
}

fn drawing(channels: &[ChannelReport], limit: Option<&str>) -> Markup {
    let mut graph = Graph::of(channels, |name| name);
    if graph.hidden_links > 0 || graph.layout.width > WIDEST {
        graph = Graph::of(channels, without_index);
    }
    let bands = graph.bands();
    let height = bands.last().map_or(0.0, |[_, bottom]| bottom + 2.0);
    html! {
        div.wide { svg.graph width=(graph.layout.width.ceil()) height=(height) {
            marker #tip viewBox="0 0 8 8" refX="8" refY="4" markerWidth="9" markerHeight="9"
                markerUnits="userSpaceOnUse" orient="auto-start-reverse" { path d="M0,0 L8,4 L0,8 z" {} }
            @for number in 0..graph.links.len() { (graph.arrow(number, &bands)) }
            @for ((name, text), at) in graph.nodes.iter().zip(&graph.layout.nodes) {
                @let (top, width) = (bands[at.layer][0], node_width(text));
                g.node.limit[limit == Some(without_index(name))] {
                    title { (name) }
                    rect x=(format!("{:.1}", at.x - width / 2.0)) y=(top) width=(format!("{width:.1}")) height=(NODE_HEIGHT) rx="6" {}
                    text x=(format!("{:.1}", at.x)) y=(top + NODE_HEIGHT / 2.0 + 4.0) { (text) }
                }
            }
        } }
        @if graph.hidden_links > 0 {
            p.quiet { "The " (MOST_LINKS) " links that carry most are drawn; " (graph.hidden_links) " more are in the table." }
        }
    }
}

/// How often a channel was full or empty is not shown: on the fallback that comes of whose turn it was.
pub(super) fn section(ChannelSet { design, channels }: &ChannelSet, limit: Option<&str>) -> Markup {
    let mut ranked: Vec<&ChannelReport> = channels.iter().collect();
    ranked.sort_by_key(|channel| (channel.depth <= channel.declared_depth, Reverse(channel.moved)));
    let most = channels.iter().map(|channel| channel.moved).max().unwrap_or(0).max(1);
    let columns = ["Channel", "From", "To", "#Items", "", "#Left in it", "#Depth"];
    let rows = ranked.iter().map(|channel| html! {
        td.code { (channel.name) }
        @for end in ends(channel) { td.code { (end) } }
        td.n { (channel.moved) }
        td { (bar(100.0 * channel.moved as f64 / most as f64, "kernel")) }
        td.n { (channel.fill) }
        td.n {
            (channel.declared_depth)
            @if channel.depth > channel.declared_depth { span.alarm { ", needs " (channel.depth) } }
        }
    });
    html! {
        @if !channels.is_empty() {
            section.channels {
                h2 { "Channels " span.quiet { (design) } }
                span.key { "Labels give the items that went through." }
                @if channels.iter().any(|it| it.depth > it.declared_depth) { span.key { i.stall {} "needs more depth" } }
                (drawing(channels, limit))
                div.tall { (table(&columns, rows)) }
            }
        }
    }
}
