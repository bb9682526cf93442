//! Power, from sysfs trees laid out as the kernel's drivers lay them out, and from a board's library.

use std::os::unix::fs::symlink;
use std::time::Duration;
use std::{fs, thread};

use fpgart::Device;
use fpgart::power::{PowerError, sensors_in};
use serde_json::{Value, json};

use super::{assert_near, each, with_vadd};
use crate::support::{Machine, error_of, write};

const BRIDGE: &str = "devices/pci0000:3a/0000:3a:00.0";
const BMC: &str = "fpga_region/region0/dfl-fme.0/dfl_dev.1/spi_master/spi0/spi0.0/bmc-hwmon.1.auto";
const ALVEO: &str = "name=xilinx_u250_gen3x16_xdma_shell_4_1_user;power1_label=POWER;power1_average=99000000;\
    temp1_label=PCB TOP FRONT;temp1_input=31000;temp4_label=FPGA TEMP;temp4_input=52000";

/// A folder under its device, with the links to it. `files` is `name=content;…`.
fn hwmon(machine: &Machine, device: &str, files: &str) {
    let sys = machine.path("sys");
    let number = fs::read_dir(sys.join("class/hwmon")).map_or(0, Iterator::count);
    let mut links = Vec::new();
    let device = match device.split('/').next().filter(|first| first.contains(':')) {
        Some(address) => {
            links.push((
                format!("bus/pci/devices/{address}"),
                format!("../../../{BRIDGE}/{address}"),
            ));
            format!("{BRIDGE}/{device}")
        }
        None => format!("devices/platform/{device}"),
    };
    let folder = format!("{device}/hwmon/hwmon{number}");
    links.push((format!("class/hwmon/hwmon{number}"), format!("../../{folder}")));
    links.push((format!("{folder}/device"), "../..".into()));
    for (name, content) in files.split(';').filter_map(|file| file.split_once('=')) {
        write(sys.join(&folder).join(name), format!("{content}\n"));
    }
    for (link, target) in links.into_iter().filter(|(link, _)| !sys.join(link).exists()) {
        fs::create_dir_all(sys.join(&link).parent().unwrap()).unwrap();
        symlink(target, sys.join(link)).unwrap();
    }
}

fn machine_with(folders: &[(&str, &str)]) -> Machine {
    let machine = Machine::bare().unset("FPGART_SYSFS");
    hwmon(&machine, "coretemp.0", "name=coretemp;temp1_input=70000");
    hwmon(&machine, "0000:05:00.0", "name=amdgpu;power1_label=PPT;power1_input=90000000");
    folders.iter().for_each(|(device, files)| hwmon(&machine, device, files));
    machine
}

fn boards(folders: &[(&str, &str)]) -> Value {
    machine_with(folders).fpgart("power --json --sysfs sys").json()
}

#[test]
fn each_xilinx_card_counts_once_under_its_own_address() {
    let versal = "name=xilinx_vck5000_hwmon_sdm_user;power0_label=Max Power;power0_input=225;power0_unitm=0;\
        power1_label=TOTAL POWER;power1_input=23456;power1_unitm=-3;temp0_label=device;temp0_input=44";
    let boards = boards(&[
        ("0000:d8:00.1", &format!("{ALVEO};power1_input=41000000")),
        ("0000:3b:00.0", &format!("{};power1_input=1000000", ALVEO.replace("_user", "_mgmt"))),
        ("0000:3b:00.1", &format!("{ALVEO};power1_input=25500000")),
        ("0000:5e:00.1", versal),
    ]);
    assert_eq!(
        each(&boards, "pci_address"),
        json!(["0000:3b:00.1", "0000:5e:00.1", "0000:d8:00.1"])
    );
    assert_eq!(each(&boards, "watts"), json!([25.5, 23.456, 41.0]));
    assert_eq!(each(&boards, "celsius"), json!([52.0, 44.0, 52.0]));
    assert_says!(boards[0]["source"], "0000:3b:00.1/hwmon/hwmon4/power1_input");
}

#[test]
fn intels_cards_are_read_in_their_own_units() {
    let on = |bus: u32| format!("0000:{bus}:00.0/{BMC}");
    let boards = boards(&[
        ("0000:11:00.0/fpga_region/region0/dfl-fme.0", "name=dfl_fme_power;power1_input=9000000"),
        (
            &on(11),
            "name=n3000bmc-hwmon;power1_label=Board Power;power1_input=61000000;temp1_label=Board Temperature;temp1_input=30000;temp2_label=FPGA Die Temperature;temp2_input=55500",
        ),
        (&on(12), "name=n6000bmc_hwmon;power1_label=Board Power;power1_input=72000"),
        (
            &on(13),
            "name=d5005bmc_hwmon;in2_label=FPGA Core Voltage;in2_input=900;in8_label=12v Backplane Voltage;in8_input=12000;curr7_label=12v Backplane Current;curr7_input=2000;in9_label=12v AUX Voltage;in9_input=12500;curr8_label=12v AUX Current;curr8_input=4000",
        ),
        (
            &on(14),
            "name=n5010bmc_hwmon;in3_label=Backplane 12V Voltage;in3_input=12000;curr3_label=Backplane 12V Current;curr3_input=3000;in4_label=AUX 12V Voltage;in4_input=0;curr4_label=AUX 12V Current;curr4_input=0",
        ),
        ("0000:15:00.0/fpga_region/region1/dfl-fme.1", "name=dfl_fme_power;power1_input=17000000"),
        ("0000:15:00.0/fpga_region/region1/dfl-fme.1", "name=dfl_fme_thermal;temp1_input=63000"),
    ]);
    assert_eq!(each(&boards, "watts"), json!([61.0, 72.0, 74.0, 36.0, 17.0]));
    assert_eq!(each(&boards, "celsius"), json!([55.5, null, null, null, 63.0]));
    assert_eq!(each(&boards, "fpga_only"), json!([false, false, false, false, true]));

    let engine = "sys/class/fpga/intel-fpga-dev.0/intel-fpga-fme.0";
    let old = Machine::bare()
        .file(format!("{engine}/power_mgmt/consumed"), "0x1c\n")
        .file(format!("{engine}/thermal_mgmt/temperature"), "49\n");
    let board = &old.fpgart("power --json").json()[0];
    assert_eq!([&board["watts"], &board["celsius"]], [28.0, 49.0]);
}

#[test]
fn a_system_on_a_chip_is_one_board() {
    assert_eq!(
        each(&boards(&[("i2c-1/1-0040", "name=ina260_u14;power1_input=3670000")]), "watts"),
        json!([3.67])
    );
    let rails = [
        ("i2c-3/3-0040", "name=ina226_u76;power1_input=1500000"),
        ("i2c-4/4-0040", "name=ina226_u79;power1_input=750000"),
        ("i2c-4/4-0047", "name=ina226;label=MGTAVTT;power1_input=0"),
    ];
    let zynq = boards(&rails);
    assert_eq!(each(&zynq, "watts"), json!([2.25]));
    assert_eq!(each(&zynq[0]["rails"], "name"), json!(["ina226_u76", "ina226_u79", "MGTAVTT"]));
    assert_eq!(boards(&[("0000:00:1f.4/i2c-0/0-0040", rails[0].1)]), json!([]), "a server's own");
}

#[test]
fn no_reading_is_unavailable_and_never_zero() {
    let none = machine_with(&[]);
    assert_says!(none.fpgart("power --sysfs sys").output(), "unavailable");
    assert_eq!(none.fpgart("power --json --sysfs sys").json(), json!([]));
    assert_says!(none.fpgart("power --watch --sysfs sys").error(), "unavailable");
    assert_says!(none.fpgart("power --sysfs elsewhere").error(), "cannot read elsewhere");
    assert_says!(none.fpgart("power --sysfs sys -- true").exits(0).stderr, "unavailable");
    for broken in
        [format!("{ALVEO};power1_input=0"), format!("{ALVEO};power1_input="), "name=ina226".into()]
    {
        let machine = machine_with(&[
            ("0000:3b:00.1", &broken),
            ("i2c-3/3-0040", "name=ina226;power1_input=x"),
        ]);
        assert_eq!(machine.fpgart("power --json --sysfs sys").json(), json!([]));
        let text = machine.fpgart("power --sysfs sys").output();
        assert!(
            text.lines().all(|line| line.contains("unavailable")) && !text.contains("0 W"),
            "{text}"
        );
    }
}

#[test]
fn watching_prints_rounds_and_can_pick_a_card() {
    let card = |watts| format!("{ALVEO};power1_input={watts}000000");
    let machine = machine_with(&[("0000:3b:00.1", &card(20)), ("0000:d8:00.1", &card(30))]);
    let output = machine
        .fpgart("power --sysfs sys --watch 0.02 -n 3 --json -d d8:00.0 --trace watts.json")
        .output();
    let watts = output.lines().map(|line| each(&serde_json::from_str(line).unwrap(), "watts"));
    assert_eq!(watts.collect::<Value>(), json!([[30.0], [30.0], [30.0]]));
    assert_near(&machine.fpgart("profile watts.json --json").json()["power"][0]["watts"], 30.0);
    assert_says!(machine.fpgart("power --sysfs sys -d u55c").error(), "\"u55c\"", "0000:3b:00.1");
    machine.fpgart("power --watch 0").exits(2);
}

#[test]
fn a_command_is_measured_and_keeps_its_status() {
    let machine = machine_with(&[("i2c-1/1-0040", "name=ina260;power1_input=4000000")]);
    let ran = machine
        .fpgart("power --sysfs sys --json -- sh -c 'echo noise; sleep 0.2; exit 7'")
        .exits(7);
    let energy = &serde_json::from_str::<Value>(&ran.stdout).unwrap()[0];
    assert!(energy["seconds"].as_f64() > Some(0.2));
    assert_near(&energy["joules"], 4.0 * energy["seconds"].as_f64().unwrap());
    assert_says!(machine.fpgart("power --sysfs sys -- no-such-program").error(), "no-such-program");

    let slow =
        machine_with(&[("i2c-1/1-0040", "name=ina260;power1_input=4000000;update_interval=60000")]);
    assert_says!(
        slow.fpgart("power --sysfs sys -- true").output(),
        "shorter than the 60s that the sensor can resolve"
    );
    assert_eq!(slow.fpgart("power --sysfs sys --json -- true").json()[0]["joules"], json!(null));
}

#[test]
fn regions_follow_the_power_and_may_overlap() -> anyhow::Result<()> {
    let machine = machine_with(&[("i2c-1/1-0040", "name=ina260;power1_input=2000000")]);
    let file = machine.path("sys/class/hwmon/hwmon2/power1_input");
    let sampler = sensors_in(machine.path("sys"))[0].sample()?;
    let pause = || thread::sleep(Duration::from_millis(100));
    let both = sampler.region();
    let low = sampler.measure(pause).1?;
    fs::write(&file, "6000000")?;
    let high = sampler.measure(pause).1?;
    let both = both.end()?;
    assert_near(&low.watts.into(), 2.0);
    assert_near(&high.joules.into(), 6.0 * high.seconds);
    assert!(2.0 < both.watts && both.watts < 6.0 && both.peak_watts == 6.0, "{both:?}");
    fs::remove_file(&file)?;
    assert!(matches!(sampler.measure(pause).1, Err(PowerError::Unreadable { .. })));
    Ok(())
}

on_stacks!([Board]
    where |machine| machine.set("SIM_BOARD_VARIANTS", "a,b,c").file("watts-0", "20").file("watts-1", "35.25").file("celsius-1", "61");
    fn each_board_is_read_through_its_own_library(_) {
    let reading = |board: &str| anyhow::Ok(Device::open(board)?.power_sensor()?.read()?);
    let (first, second) = (reading("aclsim0")?, reading("aclsim1")?);
    assert_eq!([(first.watts, first.celsius), (second.watts, second.celsius)], [(20.0, None), (35.25, Some(61.0))]);
    for _ in 0..2 {
        assert_says!(error_of(reading("aclsim2")), "aclsim2", "unavailable");
    }
    // The sensor outlives its device's handle, and still must not reopen the board.
    let sensor = Device::open("aclsim1")?.power_sensor()?;
    let log = fs::read_to_string("log")?;
    sensor.read()?;
    assert_eq!(log.matches("mmd lookup").count(), 3);
    assert_eq!(fs::read_to_string("log")?, log);
});

fn with_pac(machine: Machine) -> Machine {
    hwmon(
        &machine,
        &format!("0000:3b:00.0/{BMC}"),
        "name=n3000bmc_hwmon;power1_label=Board Power;power1_input=48000000",
    );
    machine
}

on_stacks!([Board] where with_pac; fn a_lone_board_has_the_lone_sensor(_) {
    assert_eq!(Device::open("intel")?.power_sensor()?.read()?.watts, 48.0);
});

on_stacks!([Board] where |machine| with_pac(machine).set("SIM_BOARD_VARIANTS", "a,b"); fn a_sensor_is_never_guessed(_) {
    assert_says!(error_of(Device::open("aclsim0")?.power_sensor()), "does not say which card");
});

fn with_two_pacs(machine: Machine) -> Machine {
    let machine = with_pac(machine).set("SIM_BOARD_VARIANTS", "a,b").set("SIM_BOARD_QUIRKS", "pac");
    hwmon(
        &machine,
        &format!("0000:d8:00.0/{BMC}"),
        "name=n3000bmc_hwmon;power1_label=Board Power;power1_input=55000000",
    );
    fs::create_dir_all(machine.path("sys/dev/char")).unwrap();
    for (minor, address) in ["0000:d8:00.0", "0000:3b:00.0"].iter().enumerate() {
        let port = format!("{BRIDGE}/{address}/fpga_region/region{minor}/dfl-port.{minor}");
        fs::create_dir_all(machine.path("sys").join(&port)).unwrap();
        symlink(format!("../../{port}"), machine.path(format!("sys/dev/char/238:{minor}")))
            .unwrap();
    }
    machine
}

on_stacks!([Board] where with_two_pacs; fn acceleration_cards_are_told_apart_by_their_ports(_) {
    assert_eq!(Device::open("pac_ee00000")?.power_sensor()?.read()?.watts, 55.0);
    assert_eq!(Device::open("pac_ee00001")?.power_sensor()?.read()?.watts, 48.0);
});

on_stacks!([Pocl, Emulator, Noop] where with_pac; fn what_is_no_board_has_no_power(_) {
    assert_says!(error_of(Device::open("auto")?.power_sensor()), "unavailable: it is not an FPGA board");
});

#[test]
fn the_command_line_never_opens_a_board_but_asks_its_owner() {
    let machine = with_vadd(Machine::board()).file("watts-0", "27").card(
        "0000:3b:00.0",
        "0x1172",
        Some("aclpci_a10"),
    );
    assert_says!(machine.fpgart("power").output(), "unavailable");
    assert_eq!(machine.board_log(), "");
    let line = format!("power --json -- '{}' {}", env!("CARGO_BIN_EXE_fpgart"), super::RUN_VADD);
    assert_near(&machine.fpgart(&line).json()[0]["watts"], 27.0);
    assert_eq!(machine.board_log().matches("open").count(), 1);
}
