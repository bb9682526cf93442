//! Channel reports as text.

use fpgart_base::ChannelReport;

/// A line for each channel that was deepened, after a table of all channels if `in_full` is set.
pub fn channel_table(channels: &[ChannelReport], in_full: bool) -> String {
    let header =
        ["channel", "writer", "reader", "depth", "items", "peak", "write stalls", "read stalls"];
    let row = |channel: &ChannelReport| {
        let end = |name: &Option<String>| name.clone().unwrap_or("-".into());
        let counts = [
            channel.depth,
            channel.moved,
            channel.peak_fill,
            channel.write_stalls,
            channel.read_stalls,
        ];
        let [depth, items, peak, writes, reads] = counts.map(|count| count.to_string());
        [
            channel.name.clone(),
            end(&channel.writer),
            end(&channel.reader),
            depth,
            items,
            peak,
            writes,
            reads,
        ]
    };
    let rows = [header.map(String::from)].into_iter().chain(channels.iter().map(row));
    let rows: Vec<_> = rows.filter(|_| in_full && !channels.is_empty()).collect();
    let widths: [usize; 8] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let mut text = String::new();
    for row in &rows {
        for (column, (cell, width)) in row.iter().zip(widths).enumerate() {
            text +=
                &if column < 3 { format!("  {cell:width$}") } else { format!("  {cell:>width$}") };
        }
        text.push('\n');
    }
    for ChannelReport { name, depth, declared_depth, .. } in channels {
        if depth > declared_depth {
            text += &format!(
                "channel {name} needed a depth of {depth}, and declares {declared_depth}\n"
            );
        }
    }
    text
}
