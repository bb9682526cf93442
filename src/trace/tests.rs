use fpgart_base::ChannelReport;
use serde_json::Value;

use super::*;

fn encoded(encoder: &mut Encoder, records: &[Record]) -> Vec<Value> {
    let text = String::from_utf8_lossy(encoder.encode(records, &[])).into_owned();
    serde_json::from_str(&format!("[{}]", &text[1..])).unwrap()
}

#[test]
fn a_drifting_device_clock_stays_with_the_hosts() {
    for parts_per_million in [-80, 0, 80] {
        let (mut encoder, origin) = (Encoder::new(), Instant::now());
        let launch = |second: u64| {
            let queued =
                (7_000 + second) * 1_000_000_u64.wrapping_add_signed(parts_per_million) * 1000;
            // Now and then the host is interrupted between reading its clock and enqueueing.
            let delay = Duration::from_millis(if second % 10 == 5 { 3 } else { 0 });
            let times = DeviceTimes { queued: Some(queued), start: queued, end: queued + 500 };
            Record::Command(Command {
                track: Track { device: 1, number: 1 },
                name: "k".into(),
                kind: Kind::Kernel,
                bytes: None,
                enqueued: origin + Duration::from_secs(second) - delay,
                outcome: Outcome::Ran(times),
            })
        };
        let events = encoded(&mut encoder, &(0..1000).map(launch).collect::<Vec<_>>());
        let start = |second: usize| events[second]["ts"].as_f64().unwrap();
        for second in 0..1000 {
            let error = start(second) - start(0) - second as f64 * 1e6;
            assert!(error.abs() < 100.0, "{error} µs at {second} s, {parts_per_million} ppm");
        }
    }
}

#[test]
fn the_last_report_of_a_designs_channels_reaches_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = trace_to(folder.path()).unwrap();
    assert!(is_on());
    assert!(matches!(trace_to("another.json"), Err(ProfileError::AlreadyTracing { .. })));
    for moved in 1..=1000 {
        let mut report = ChannelReport::default();
        report.moved = moved;
        (OBSERVER.channels)("ring.cl", &|| vec![report.clone()]);
    }
    background::stop_all();
    let events: Vec<Value> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert_eq!(events.last().unwrap()["args"]["channels"][0]["moved"], 1000);
}

#[test]
fn times_and_sizes_of_every_length_are_written_exactly() {
    let mut encoder = Encoder::new();
    for nanos in [0, 7, 999, 1000, 1001, 123_456_789_012] {
        let command = Command {
            track: Track { device: 1, number: 1 },
            name: "a \"b\"".into(),
            kind: Kind::Read,
            bytes: Some(u64::MAX - nanos),
            enqueued: Instant::now(),
            outcome: Outcome::Ran(DeviceTimes { queued: None, start: 5, end: 5 + nanos }),
        };
        let event = &encoded(&mut encoder, &[Record::Command(command)])[0];
        assert_eq!((&event["name"], &event["cat"]), (&"a \"b\"".into(), &"read".into()));
        assert_eq!(event["dur"], nanos as f64 / 1e3);
        assert_eq!(event["args"]["bytes"], u64::MAX - nanos);
    }
}
