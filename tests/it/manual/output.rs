//! Compares what a command prints with what a page shows.

/// Whether `printed` is the text `shown`, in which `…` stands for anything.
///
/// Times and percentages may have other values, and so the spaces that align them may differ too.
pub fn matches(shown: &str, printed: &str) -> bool {
    let (shown, printed) = (without_measurements(shown), without_measurements(printed));
    let Some((first, rest)) = shown.split_once('…') else { return shown == printed };
    let (middle, last) = rest.rsplit_once('…').unwrap_or(("", rest));
    let between = printed.strip_prefix(first.trim()).and_then(|it| it.strip_suffix(last.trim()));
    let left = middle.split('…').fold(between, |left, part| Some(left?.split_once(part.trim())?.1));
    left.is_some()
}

fn without_measurements(text: &str) -> String {
    let is_measurement = |word: &str| {
        let word = word.trim_matches(['(', ')', ',', ':']);
        let number = ["ns", "µs", "ms", "s", "%"].iter().find_map(|unit| word.strip_suffix(unit));
        number.is_some_and(|it| it.parse::<f64>().is_ok())
    };
    let text = text.replace("under 0.1%", "0.1%");
    let words = text.split_whitespace().map(|word| if is_measurement(word) { "#" } else { word });
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn only_measurements_and_gaps_may_differ() {
    assert!(matches("took 1.5ms (3%), on …\n…\nend", "took  20µs (under 0.1%), on a CPU\nend"));
    assert!(!matches("depth 64", "depth 63"));
    assert!(!matches("took 1.5ms", "took long"));
    assert!(!matches("first", "first\nwarning: more"));
    assert!(!matches("…second…first…", "first second"));
    assert!(!matches("ab…bc", "abc"));
}
