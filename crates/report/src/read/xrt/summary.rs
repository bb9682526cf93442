//! Files that are a series of tables: the summary, and the two that hardware emulation adds.
//!
//! A table is a title, a line of column names, and rows. Newer ones have `TITLE:`, a `COLUMN:` line
//! for each column, and `ENTRY:` before each row. The blank lines between tables are not relied
//! on, since a spreadsheet may have dropped them.

use fpgart_bitstream::MAX_ROWS;

use super::tables::{Cells, Interpreter, is_known};
use super::take_heading;
use crate::read::intervals::Intervals;
use crate::read::part::{Part, Source};
use crate::read::rows::{Row, each_row};
use crate::read::{BadRows, text};
use crate::{ProfileError, Table};

/// From `<html>Total<br>Time (ms)</html>`.
fn column_name(markup: &str) -> String {
    markup.replace("<br>", " ").replace("<html>", "").replace("</html>", "")
}

/// A row that has lost all cells but its first holds a name, and no name has a space.
fn title_in<'a>(row: &Row<'a>, table: &Table) -> Option<&'a str> {
    let first = row.cell(0);
    let is_title = row.len() == 1 && (first.contains(' ') || table.columns.is_empty());
    text::strip_prefix(first, "TITLE:").or(is_title.then_some(first))
}

pub(super) fn read(
    part: &mut Part,
    bad_rows: BadRows,
    intervals: &mut Intervals,
) -> Result<Vec<String>, ProfileError> {
    let (mut table, mut interpreter) = (Table::default(), Interpreter::default());
    // The table of trace events has a row for each call of each function.
    let mut room = if part.source == Source::EmulationTrace { 0 } else { MAX_ROWS };
    let close = |table: Table, part: &mut Part| {
        part.tables.extend(Some(table).filter(|table| !table.rows.is_empty()));
    };
    let notes = each_row(&part.path.clone(), bad_rows, |row| {
        let first = row.cell(0);
        let heading = first.split_once(':').filter(|_| table.columns.is_empty());
        if heading.is_some_and(|(key, value)| take_heading(part, key, value))
            || text::starts_with(first, "SECTION:")
        {
        } else if let Some(column) = text::strip_prefix(first, "COLUMN:") {
            table.columns.extend((table.columns.len() < MAX_ROWS).then(|| column_name(column)));
        } else if let Some(title) = title_in(row, &table) {
            if table.columns.is_empty() && is_known(&table.title) && !is_known(title) {
                part.pass_over("between a table's title and its columns", 1);
                return Ok(true);
            }
            let next = Table { title: title.into(), ..Table::default() };
            close(std::mem::replace(&mut table, next), part);
        } else if table.columns.is_empty() {
            table.columns = row.cells().map(String::from).collect();
        } else if !row.is_whole && row.len() < table.columns.len() {
            return Err("the row has no end".to_owned().into());
        } else {
            let cells = Cells { columns: &table.columns, row };
            interpreter.take(&table.title, &cells, part, intervals)?;
            match room.checked_sub(1) {
                Some(left) => {
                    table.rows.push((0..row.len()).map(|at| cells.at(at).into()).collect());
                    room = left;
                }
                None if part.source == Source::EmulationTrace => {}
                None => part.pass_over("past the limit of the tables", 1),
            }
        }
        Ok(true)
    })?;
    close(table, part);
    interpreter.finish(part);
    Ok(notes)
}
