//! Finds the sensor of one device.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Arc;
use std::time::Duration;

use fpgart_base::sysfs::sysfs;
use fpgart_bitstream::Vendor;
use fpgart_opencl::DeviceId;
use fpgart_opencl::instruments::CardInfo;
use parking_lot::{Mutex, RwLock};

use crate::driver::intel::card_name;
use crate::driver::{DeviceInfo, DeviceKind};
use crate::power::{self, PowerError, Reading, Sensor};

const CARD_TEMPERATURE: i32 = 5;
const CARD_POWER: i32 = 9;
const CL_DEVICE_CORE_TEMPERATURE_INTELFPGA: u32 = 0x40f3;
/// The boards' makers state none.
const CARD_RESOLUTION: Duration = Duration::from_secs(1);

/// Shared while a board is programmed, which closes and reopens it inside its library.
pub(in crate::driver) static PROGRAMMING: RwLock<()> = RwLock::new(());

/// A context on the device must be open for as long as the sensor is read.
pub(crate) fn sensor_of(id: DeviceId, info: &DeviceInfo) -> Result<Sensor, PowerError> {
    let lacking = |why: &str| PowerError::NoSensor { device: info.to_string(), why: why.into() };
    if info.kind != DeviceKind::Fpga {
        return Err(lacking("it is not an FPGA board"));
    }
    let (vendor, address) = (info.board.vendor, info.board.pci_address.as_deref());
    let mut sensors = power::sensors_in(sysfs());
    sensors.retain(|sensor| sensor.vendor == vendor);
    // A Xilinx device with no address is a system on a chip, and so is a sensor with none.
    let is_placed = address.is_some() || vendor == Vendor::Xilinx;
    if let Some(own) = sensors.iter().find(|sensor| is_placed && sensor.is_on_card(address)) {
        return Ok(own.clone());
    }
    if let Some(own) = (vendor == Vendor::Intel).then(|| card_sensor(id, info)).flatten() {
        return Ok(own);
    }
    let is_alone = || id.platform.devices().is_ok_and(|devices| devices.len() == 1);
    match &sensors[..] {
        [only] if !is_placed && is_alone() => Ok(only.clone()),
        [_, ..] if !is_placed => Err(lacking("its driver does not say which card it is")),
        _ => Err(lacking("neither sysfs nor its driver has a sensor for it")),
    }
}

fn card_sensor(id: DeviceId, info: &DeviceInfo) -> Option<Sensor> {
    static ASKED: Mutex<BTreeMap<usize, Option<CardInfo>>> = Mutex::new(BTreeMap::new());
    let name = card_name(&info.board.name)?;
    let card = CString::new(name).ok()?;
    let call = (*ASKED.lock().entry(id.key()).or_insert_with(|| CardInfo::of(id)))?;
    let read = move || {
        let _alone = PROGRAMMING
            .try_write_for(Duration::from_millis(100))
            .ok_or("a board is being programmed")?;
        let bits = call.ask(&card, CARD_POWER).map_err(|status| format!("it returns {status}"))?;
        // Some boards answer with an int and some with a float, whose bits are never this small.
        let degrees =
            |bits| if bits < 1000 { f64::from(bits) } else { f32::from_bits(bits).into() };
        let from_card = call.ask(&card, CARD_TEMPERATURE).ok().filter(|&bits| bits != 0);
        let celsius = from_card.or_else(|| id.value(CL_DEVICE_CORE_TEMPERATURE_INTELFPGA));
        Ok(Reading::new(f32::from_bits(bits).into(), celsius.map(degrees)))
    };
    let source = format!("aocl_mmd_card_info({name})");
    let mut sensor = Sensor::new(
        info.board.name.clone(),
        Vendor::Intel,
        source,
        CARD_RESOLUTION,
        Arc::new(read),
    );
    sensor.pci_address.clone_from(&info.board.pci_address);
    Some(sensor)
}
