//! `power_profile_<device>.csv`: the card's rails in mV and mA, sampled every 20 ms or so.

use super::take_heading;
use crate::ProfileError;
use crate::read::BadRows;
use crate::read::board::Board;
use crate::read::part::Part;
use crate::read::rows::{Row, each_row};

/// All power reaches the card through these. `vccint` is made from them, and must not be added.
const INPUT_RAILS: [&str; 3] = ["12v_aux", "12v_pex", "3v3_pex"];
/// The card's driver answers from a cache of this age.
const RESOLUTION_SECONDS: f64 = 1.0;

pub(super) fn is_rail(column: &str) -> bool {
    INPUT_RAILS.iter().any(|rail| crate::read::text::starts_with(column, rail))
}

struct Columns {
    /// The current and the voltage of each input rail.
    rails: Vec<[usize; 2]>,
    celsius: Option<usize>,
    count: usize,
}

impl Columns {
    fn of(row: &Row<'_>) -> Self {
        let find = |name: &str| row.cells().position(|cell| cell.eq_ignore_ascii_case(name));
        let rail = |rail| Some([find(&format!("{rail}_curr"))?, find(&format!("{rail}_vol"))?]);
        let rails = INPUT_RAILS.iter().filter_map(rail).collect();
        Self { rails, celsius: find("fpga_temp"), count: row.len() }
    }

    /// A card reports 0 for a sensor that it lacks, so no reading is 0.
    fn sample(&self, row: &Row<'_>) -> Result<(f64, Option<f64>), String> {
        let needed = self.rails.iter().flatten().max().map_or(0, |last| last + 1);
        if row.len() < if row.is_whole { needed } else { self.count } {
            return Err(format!("it has {} of the {} columns", row.len(), self.count));
        }
        let reading = |at| row.figure(row.cell(at), "a reading").map(Option::unwrap_or_default);
        let mut watts = 0.0;
        for &[current, voltage] in &self.rails {
            watts += reading(current)? * reading(voltage)? / 1e6;
        }
        Ok((watts, self.celsius.map(reading).transpose()?.filter(|&celsius| celsius > 0.0)))
    }
}

pub(super) fn read(part: &mut Part, bad_rows: BadRows) -> Result<Vec<String>, ProfileError> {
    let mut board = Board::default();
    (board.source, board.resolution) = (part.file.clone(), RESOLUTION_SECONDS);
    let mut columns = None;
    let notes = each_row(&part.path.clone(), bad_rows, |row| {
        match &columns {
            _ if row.cell(0).eq_ignore_ascii_case("timestamp") => columns = Some(Columns::of(row)),
            None => {
                let heading = row.cell(0).split_once(':');
                let is_known = heading.is_some_and(|(key, value)| take_heading(part, key, value));
                part.pass_over("above the column names", u64::from(!is_known));
            }
            Some(columns) => match (row.moment(0)?, columns.sample(row)?) {
                (at, (watts, celsius)) if watts > 0.0 && watts.is_finite() => {
                    board.add(at, watts);
                    board.integral.add_temperature(celsius);
                }
                _ => part.pass_over("in which every input rail reads 0", 1),
            },
        }
        Ok(true)
    })?;
    part.boards.insert(0, board);
    Ok(notes)
}
