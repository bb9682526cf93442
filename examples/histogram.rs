//! Counts an image's grey levels through the Xilinx pipes of `bitstreams/histogram.cl`.

use anyhow::{Result, ensure};

mod histogram {
    include!("bindings/histogram.rs");
}

const PIXELS: usize = 640 * 480;

fn main() -> Result<()> {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("warn"));
    let image: Vec<[u8; 4]> =
        (0..PIXELS).map(|i| [i, i / 640, i / 7, 255].map(|x| x as u8)).collect();
    let mut histogram = [0_u32; 256];

    let design = histogram::load()?;
    let mut group = design.device().group();
    group.call(design.load(&image, PIXELS as i32))?;
    group.call(design.to_grey(PIXELS as i32))?;
    group.call(design.count(&mut histogram, PIXELS as i32))?;
    group.run()?;

    let mut expected = [0_u32; 256];
    for [red, green, blue, _] in image.iter().map(|pixel| pixel.map(usize::from)) {
        expected[(77 * red + 150 * green + 29 * blue) >> 8] += 1;
    }
    ensure!(histogram == expected, "the histogram differs from the CPU's");
    println!("all 256 bins are right, on {}", design.device().info());
    Ok(())
}
