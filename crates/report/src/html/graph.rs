//! Kernels and the channels between them, from left to right in the order of the data.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fpgart_base::ChannelReport;
use maud::{Markup, html};

use super::{bar, table};
use crate::ChannelSet;

/// With more links than this, the copies of a kernel are drawn as one. If there are still too
/// many, those that stall most are drawn.
const MOST_LINKS: usize = 48;
const NODE: (usize, usize) = (132, 34);
const CELL: (usize, usize) = (290, 96);
const MARGIN: (usize, usize) = (12, 48);
const ARCH: f64 = 36.0;
const LONGEST_LABEL: usize = 17;

/// The channels from one node to another.
#[derive(Default)]
struct Link<'a> {
    channels: Vec<&'a ChannelReport>,
    full: u64,
    empty: u64,
}

type Links<'a> = BTreeMap<(&'a str, &'a str), Link<'a>>;

fn ends(channel: &ChannelReport) -> [&str; 2] {
    [
        channel.writer.as_deref().unwrap_or("(no writer)"),
        channel.reader.as_deref().unwrap_or("(no reader)"),
    ]
}

fn without_index(name: &str) -> &str {
    name.split('[').next().unwrap_or(name)
}

fn stalls(channel: &ChannelReport) -> u64 {
    channel.write_stalls.saturating_add(channel.read_stalls)
}

fn peak_percent(channel: &ChannelReport) -> f64 {
    100.0 * channel.peak_fill as f64 / channel.depth.max(1) as f64
}

fn links(channels: &[ChannelReport], node_of: fn(&str) -> &str) -> Links<'_> {
    let mut links = Links::new();
    for channel in channels {
        let link = links.entry(ends(channel).map(node_of).into()).or_default();
        link.channels.push(channel);
        link.full = link.full.saturating_add(channel.write_stalls);
        link.empty = link.empty.saturating_add(channel.read_stalls);
    }
    links
}

/// Puts each node before those that it feeds, except where that would close a ring.
fn visit<'a>(
    node: &'a str,
    links: &Links<'a>,
    seen: &mut BTreeSet<&'a str>,
    order: &mut VecDeque<&'a str>,
) {
    if seen.insert(node) {
        let fed = links.keys().rev().filter(|link| link.0 == node);
        fed.for_each(|link| visit(link.1, links, seen, order));
        order.push_front(node);
    }
}

/// The top left corner of each node, which stands to the right of all that feed it.
fn place<'a>(links: &Links<'a>) -> BTreeMap<&'a str, (usize, usize)> {
    let mut nodes: Vec<&str> = links.keys().flat_map(|&(from, to)| [from, to]).collect();
    nodes.sort_by_key(|node| links.keys().any(|&(from, to)| to == *node && from != to));
    let (mut seen, mut order) = (BTreeSet::new(), VecDeque::new());
    nodes.into_iter().for_each(|node| visit(node, links, &mut seen, &mut order));
    let mut corners: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
    for node in order {
        let feeders =
            links.keys().filter(|link| link.1 == node).filter_map(|link| corners.get(link.0));
        let x = feeders.map(|corner| corner.0 + CELL.0).max().unwrap_or(MARGIN.0);
        let above = corners.values().filter(|corner| corner.0 == x).count();
        corners.insert(node, (x, MARGIN.1 + above * CELL.1));
    }
    corners
}

fn short(label: &str) -> String {
    let cut = label.chars().count() > LONGEST_LABEL;
    if cut { format!("{label:.0$}…", LONGEST_LABEL - 1) } else { label.into() }
}

fn arrow(link: &Link<'_>, from: (usize, usize), to: (usize, usize)) -> Markup {
    let [(x0, y0), (x1, y1)] = [from, to].map(|(x, y)| (x as f64, y as f64));
    let (width, height) = (NODE.0 as f64, NODE.1 as f64);
    // A link that goes back arches over the nodes, and one that skips a column dips under them.
    let arch = |[x0, y0, x1, y1]: [f64; 4], crown: f64| {
        let path = format!("M{x0},{y0} C{x0},{crown} {x1},{crown} {x1},{y1}");
        (path, (x0 + x1) / 2.0, (y0 + y1) / 8.0 + crown * 0.75)
    };
    let ends = |down: f64| [x0 + width * 0.85, y0 + down, x1 + width * 0.15, y1 + down];
    let (path, x, y) = if to.0 == from.0 + CELL.0 {
        let (x0, y0, y1) = (x0 + width, y0 + height / 2.0, y1 + height / 2.0);
        let middle = (x0 + x1) / 2.0;
        (format!("M{x0},{y0} C{middle},{y0} {middle},{y1} {x1},{y1}"), middle, (y0 + y1) / 2.0)
    } else if to.0 > from.0 {
        arch(ends(height), y0.max(y1) + height + ARCH)
    } else {
        arch(ends(0.0), y0.min(y1) - ARCH)
    };
    let fullest = link.channels.iter().max_by(|a, b| peak_percent(a).total_cmp(&peak_percent(b)));
    let Some(fullest) = fullest else { return html! {} };
    let name = match link.channels.len() {
        1 => short(&fullest.name),
        count => format!("{} × {count}", short(without_index(&fullest.name))),
    };
    let class = match (link.full, link.empty) {
        (0, 0) => "flowing",
        (full, empty) if full >= empty => "full",
        _ => "empty",
    };
    html! {
        g class={ "link " (class) } {
            title { (fullest.name) ": " (link.full) " writes found it full, " (link.empty) " reads found it empty" }
            path d=(path) marker-end="url(#tip)" {}
            text x=(x) y=(y - 7.0) { (name) ": " (fullest.peak_fill) "/" (fullest.depth) }
            text.quiet x=(x) y=(y + 15.0) { (link.full) " full · " (link.empty) " empty" }
        }
    }
}

fn drawing(channels: &[ChannelReport]) -> Markup {
    let mut node_of: fn(&str) -> &str = |name| name;
    let mut all = links(channels, node_of);
    if all.len() > MOST_LINKS {
        node_of = without_index;
        all = links(channels, node_of);
    }
    let mut ranked: Vec<_> = all.into_iter().collect();
    ranked.sort_by_key(|(_, link)| Reverse(link.full.saturating_add(link.empty)));
    let hidden = ranked.len().saturating_sub(MOST_LINKS);
    let drawn: Links<'_> = ranked.into_iter().take(MOST_LINKS).collect();
    let corners = place(&drawn);
    let mut copies: BTreeMap<&str, usize> = BTreeMap::new();
    for kernel in channels.iter().flat_map(ends).collect::<BTreeSet<_>>() {
        *copies.entry(node_of(kernel)).or_default() += 1;
    }
    let (right, bottom) =
        corners.values().fold((0, 0), |most, at| (most.0.max(at.0), most.1.max(at.1)));
    html! {
        div.scroll { svg.graph width=(right + NODE.0 + 2 * MARGIN.0) height=(bottom + NODE.1 + MARGIN.1) {
            marker #tip viewBox="0 0 8 8" refX="8" refY="4" markerWidth="9" markerHeight="9"
                markerUnits="userSpaceOnUse" orient="auto" { path d="M0,0 L8,4 L0,8 z" {} }
            @for ((from, to), link) in &drawn { (arrow(link, corners[from], corners[to])) }
            @for (name, &(x, y)) in &corners {
                g.node {
                    title { (name) }
                    rect x=(x) y=(y) width=(NODE.0) height=(NODE.1) rx="6" {}
                    text x=(x + NODE.0 / 2) y=(y + NODE.1 / 2 + 4) {
                        (short(name)) @if copies[name] > 1 { " × " (copies[name]) }
                    }
                }
            }
        } }
        @if hidden > 0 { p.quiet { "The " (MOST_LINKS) " links that stall most are drawn; " (hidden) " more are in the table." } }
    }
}

pub(super) fn section(ChannelSet { design, channels }: &ChannelSet) -> Markup {
    let mut ranked: Vec<&ChannelReport> = channels.iter().collect();
    ranked.sort_by_key(|channel| Reverse(stalls(channel)));
    let columns = [
        "Channel",
        "From",
        "To",
        "#Items",
        "#Fill now",
        "#Peak / depth",
        "",
        "#Found full",
        "#Found empty",
    ];
    let rows = ranked.iter().map(|channel| html! {
        td.code { (channel.name) }
        @for end in ends(channel) { td.code { (end) } }
        td.n { (channel.moved) }
        td.n { (channel.fill) }
        td.n {
            (channel.peak_fill) " / " (channel.depth)
            @if channel.depth > channel.declared_depth { span.alarm { " (declared " (channel.declared_depth) ")" } }
        }
        td { (bar(peak_percent(channel), "kernel")) }
        td.n { (channel.write_stalls) }
        td.n { (channel.read_stalls) }
    });
    html! {
        @if !channels.is_empty() {
            section.channels {
                h2 { "Channels " span.quiet { (design) } }
                span.key { i.stall {} "mostly full: its reader is slower" }
                span.key { i.kernel {} "mostly empty: its writer is slower" }
                span.key { "labels give the peak fill over the depth" }
                (drawing(channels))
                div.tall { (table(&columns, rows)) }
            }
        }
    }
}
