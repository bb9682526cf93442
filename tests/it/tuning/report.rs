//! The HTML report, in a real browser.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs};

use fpgart::profile::{BadRows, Profile};
use serde_json::{Value, json};

use super::FILTER;
use crate::support::aocx::Aocx;
use crate::support::{Machine, required};

const STORED: &str = include_str!("../../stored/trace-v1.json");
const MARKUP: &str = "</title></style><img src=x onerror=document.body.remove()><script>document.body.remove()</script>";

/// What Chromium prints for a page. `None` if it is not installed.
fn browse(page: &Path, action: &str) -> Option<String> {
    let path = env::var_os("PATH").unwrap();
    let mut places = env::split_paths(&path).map(|folder| folder.join("chromium"));
    let browser = required(places.find(|file| file.exists()).unwrap_or("chromium".into()))?;
    // With no locale, Chromium drops a path that has an accent, as the machines' paths do.
    let (machine, home) = (Machine::bare(), tempfile::tempdir().unwrap());
    let copy = home.path().join("page.html");
    fs::copy(page, &copy).unwrap();
    let mut command = machine.command(browser);
    command.env("HOME", home.path()).env("LC_ALL", "C.UTF-8").current_dir(home.path());
    command.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    command.args(["--disable-background-networking", "--disable-component-update"]);
    command.args(["--hide-scrollbars", "--window-size=1240,1440", action]);
    command.arg(format!("--user-data-dir={}", home.path().join("data").display()));
    // SAFETY: always sound.
    command.args((unsafe { nix::libc::geteuid() } == 0).then_some("--no-sandbox"));
    let ran = command.arg(copy).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    Some(String::from_utf8(ran.stdout).unwrap())
}

fn channel(name: &str, [writer, reader]: [&str; 2], [peak, full, empty]: [u64; 3]) -> Value {
    json!({"name": name, "writer": writer, "reader": reader, "declared_depth": 64, "depth": 64,
        "moved": 65536, "peak_fill": peak, "write_stalls": full, "read_stalls": empty})
}

/// A trace with nothing but these channels.
fn trace_of(design: &str, channels: impl IntoIterator<Item = Value>) -> String {
    let args = json!({"design": design, "channels": channels.into_iter().collect::<Value>()});
    let header = STORED.lines().nth(1).unwrap();
    format!("[{header}{}]", json!({"name": "fpgart_channels", "ph": "M", "args": args}))
}

fn with_instruments(machine: Machine) -> Machine {
    let pipeline = [
        channel("raw", ["produce", "blur"], [64, 9120, 2]),
        channel("blurred", ["blur", "sharpen"], [3, 0, 8765]),
        channel("done", ["sharpen", "consume"], [2, 0, 8790]),
    ];
    machine
        .file("filter.aocx", Aocx::of(FILTER).profiled().bytes())
        .file("channels.json", trace_of("pipeline.cl", pipeline))
        .file("watts-0", "21")
        .file("celsius-0", "47")
        .set("FPGART_TRACE", "run.json")
        .set("FPGART_PROFILE", "launch")
}

on_stacks!([Board] where with_instruments; fn a_whole_run_shows_in_the_browser(_) {
    let (design, size) = (fpgart::load("filter")?, 1 << 22);
    let data: Vec<i32> = (0..size).collect();
    let (input, out) = (design.device().upload(&data)?, design.device().buffer::<i32>(data.len())?);
    for (kernel, watts) in [("gather", "44"), ("smooth", "33"), ("gather", "46")] {
        fs::write("watts-0", watts)?;
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(400) {
            input.write(&data)?;
            match kernel {
                "gather" => design.kernel(kernel)?.run((&input, &input, &out, size, 8))?,
                _ => design.kernel(kernel)?.run((&out, size, 5))?,
            };
        }
        fs::write("watts-0", "21")?;
        out.to_vec()?;
        std::thread::sleep(Duration::from_millis(200));
    }
    fpgart::profile::finish();
    let files = ["run.json", "profile.mon", "filter.aocx", "channels.json"];
    Profile::read(files, BadRows::Refuse)?.save_html("report.html")?;
    let Some(page) = browse("report.html".as_ref(), "--dump-dom") else { return Ok(()) };
    assert_says!(page, "<rect class=\"kernel\"", "<polyline", "46.00 W", "62.0%", "design.cl:7", "raw: 65536");
    assert_says!(page, "The limiting kernel is", "id=\"verdict\"");
    assert_says!(page, "style=\"background:rgba(226,74,51,0.372)\"><td class=\"n quiet\">7<");
    assert!(!page.contains("src=") && !page.contains("href=") && !page.contains("<script"));
    let picture = Path::new(env!("CARGO_TARGET_TMPDIR")).join("report.png");
    browse("report.html".as_ref(), &format!("--screenshot={}", picture.display()));
    assert!(fs::metadata(picture)?.len() > 20_000, "the picture is blank");
});

#[test]
fn names_and_sources_stay_text() {
    let source = FILTER.replace("// global write", &format!("/* {MARKUP} */ // global write"));
    let summary = format!("Profile Summary\n\n{MARKUP}\n{MARKUP},b,\n{MARKUP},c,\n");
    let machine = Machine::bare()
        .file("filter.aocx", Aocx::of(&source).profiled().bytes())
        .file("mapped.mon", "0,2,smooth,1,4001,6,1000,8,1,1,4,900\n")
        .file("<img src=x>.mon", format!("0,2,\"'{MARKUP},1,2,0\n0,2,.{MARKUP},1,2\n"))
        .file("summary.csv", summary)
        .file(
            "run.json",
            ["feed", "raw", "pipeline.cl", "sim_a10", "aclsim0"]
                .iter()
                .fold(STORED.to_owned(), |text, name| text.replace(name, MARKUP)),
        );
    for files in ["mapped.mon filter.aocx", "'<img src=x>.mon' summary.csv run.json"] {
        machine.fpgart(&format!("profile {files} --html report.html")).output();
        let Some(page) = browse(&machine.path("report.html"), "--dump-dom") else { return };
        assert_says!(page, "</body>", "&lt;script&gt;document.body.remove()&lt;/script&gt;");
        // A browser may print the value of an attribute unescaped.
        let outside_quotes: String = page
            .split("title=\"")
            .map(|part| part.split_once('"').map_or(part, |(_, rest)| rest))
            .collect();
        assert!(!outside_quotes.contains("<img") && !outside_quotes.contains("<script"));
    }
}

#[test]
fn a_thousand_kernels_and_many_launches_make_a_small_page() {
    let chain = |name: fn(u64) -> String| {
        (0..1000).map(move |n| channel(&format!("link[{n}]"), [&name(n), &name(n + 1)], [9, n, 0]))
    };
    let launches: String = (1..100_000).map(|n| format!("0,2,k,{n}000,{n}500,0\n")).collect();
    let machine = Machine::bare()
        .file("array.json", trace_of("array.cl", chain(|n| format!("cell[{n}]"))))
        .file("named.json", trace_of("named.cl", chain(|n| format!("stage_{n}"))))
        .file("profile.mon", launches);
    machine.fpgart("profile array.json named.json profile.mon --html report.html").output();
    assert!(machine.read("report.html").len() < 2 << 20);
    let Some(page) = browse(&machine.path("report.html"), "--dump-dom") else { return };
    assert_says!(
        page,
        "cell × 1001",
        "link × 1000",
        "952 more are in the table",
        "commands: busy for"
    );
    assert_eq!(page.matches("class=\"link ").count(), 1 + 48);
}

#[test]
fn a_large_graph_fits_the_window_and_says_nothing_of_turns() {
    let stage = |number: u64| format!("a_stage_of_the_network_{number}");
    let skipping = (0..12).flat_map(|from| [1, 3].map(|step| (from, from + step)));
    let stages = skipping.map(|(from, to)| {
        channel(&format!("from_{from}_to_{to}"), [&stage(from), &stage(to)], [9, 7, 5])
    });
    let lanes = (0..16).map(|lane| {
        channel(&format!("weights[{lane}]"), [&stage(0), &format!("lane[{lane}]")], [9, 7, 5])
    });
    let machine = Machine::bare().file("run.json", trace_of("net.cl", stages.chain(lanes)));
    let text = machine.fpgart("profile run.json --html report.html").output();
    let page = String::from_utf8(machine.read("report.html")).unwrap();
    let width = page.split_once("class=\"graph\" width=\"").unwrap().1.split('"').next().unwrap();
    assert!(width.parse::<u32>().unwrap() <= 1200, "{width}");
    assert_says!(page, "lane × 16", "weights × 16: 1048576", "from_11_to_14: 65536");
    assert!(!page.contains("slower") && !text.contains("slower") && !text.contains("found full"));
}

#[test]
fn a_report_replaces_only_a_report() {
    let machine = Machine::bare().file("run.json", STORED);
    for _ in 0..2 {
        machine.fpgart("profile run.json --html report.html").output();
    }
    assert_says!(
        machine.fpgart("profile run.json --html run.json").error(),
        "not an earlier report"
    );
    assert_eq!(machine.read("run.json"), STORED.as_bytes());
}
