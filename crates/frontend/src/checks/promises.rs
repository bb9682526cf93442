//! What `#pragma ivdep` promises about a loop.

use crate::dialect::is_in;
use crate::text::Text;

/// That no pass of a loop depends on an earlier one through memory.
pub(super) struct Promise {
    /// The loop's first token, in the text that clang has parsed.
    pub token: usize,
    /// The one array that it is about. It is empty for all.
    pub array: String,
    /// It holds only for passes that are less than this far apart.
    pub distance: u64,
}

fn loop_words(text: &Text) -> Vec<usize> {
    (0..text.tokens.len()).filter(|&index| is_in("for while do", text.word(index))).collect()
}

/// The pragmas are gone from `parsed`, but it has the same loops as `source`, in the same order.
pub(super) fn promises(source: &Text, parsed: &Text) -> Vec<Promise> {
    let (before, after) = (loop_words(source), loop_words(parsed));
    let promise = |pragma: &std::ops::Range<usize>| {
        let line = source.at(pragma).replace(['#', '(', ')'], " ");
        let words = Vec::from_iter(line.split_whitespace());
        let clause = |name| {
            words
                .iter()
                .position(|&word| word == name)
                .map(|at| words.get(at + 1).copied().unwrap_or_default())
        };
        // The preprocessor leaves a macro in a pragma as it is, so its value is not known here.
        let distance = clause("safelen").map_or(Some(u64::MAX), |number| number.parse().ok());
        let next = before.partition_point(|&token| token < source.index(pragma.end));
        let (distance, &token) =
            distance.zip(after.get(next)).filter(|_| words.get(1) == Some(&"ivdep"))?;
        Some(Promise { token, array: clause("array").unwrap_or_default().into(), distance })
    };
    source.pragmas.iter().filter_map(promise).collect()
}
