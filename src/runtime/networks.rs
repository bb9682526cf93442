//! Which kernels run together, whatever buffers they share.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use fpgart_bitstream::source::BuildOptions;
use fpgart_bitstream::{Bitstream, Description, Format};
use fpgart_opencl::Program;

/// For each kernel and unit name, a number that joined units share. No two designs share one.
#[derive(Default)]
pub(super) struct Networks {
    numbers: HashMap<(String, String), usize>,
    /// Whether the kernels share a number only because nothing shows which are joined.
    pub is_guess: bool,
}

impl Networks {
    /// Those that the bitstream's streams make.
    pub fn listed(design: &Description) -> Self {
        let mut networks = Self::default();
        for stream in &design.streams {
            networks.join(stream.ends.iter().map(|end| (&*end.kernel, &*end.unit)));
        }
        networks
    }

    /// Those too that channels make, or may make for all that is known.
    pub fn inferred(
        design: &Description,
        program: &Program,
        file: &Bitstream,
        options: &BuildOptions,
    ) -> Self {
        let mut networks = Self::listed(design);
        let joined = joined_in_source(program, file, options);
        networks.is_guess = joined.is_none() && design.format != Format::Xclbin;
        let everything = || Vec::from_iter(design.kernels.iter().map(|kernel| kernel.name.clone()));
        for names in joined.into_iter().flatten().chain(networks.is_guess.then(everything)) {
            let kernels = design.kernels.iter().filter(|kernel| names.contains(&kernel.name));
            networks.join(kernels.flat_map(|kernel| {
                let units = kernel.units.iter().map(|unit| &*unit.name);
                units.chain([""]).map(|unit| (&*kernel.name, unit))
            }));
        }
        networks
    }

    fn join<'a>(&mut self, ends: impl Iterator<Item = (&'a str, &'a str)>) {
        static NETWORKS: AtomicUsize = AtomicUsize::new(0);
        let number = NETWORKS.fetch_add(1, Ordering::Relaxed);
        let merged: Vec<usize> = ends
            .filter_map(|(kernel, unit)| self.numbers.insert((kernel.into(), unit.into()), number))
            .collect();
        self.numbers
            .values_mut()
            .filter(|network| merged.contains(network))
            .for_each(|network| *network = number);
    }

    /// The unit's name is empty where the design has none.
    pub fn of(&self, kernel: &str, unit: &str) -> Option<usize> {
        self.numbers.get(&(kernel.into(), unit.into())).copied()
    }
}

/// For each channel, the kernels at its ends.
#[cfg(feature = "fallback")]
fn joined_in_source(
    program: &Program,
    file: &Bitstream,
    options: &BuildOptions,
) -> Option<Vec<Vec<String>>> {
    if let Some(joined) = fpgart_fallback::joined_in_build(program) {
        return Some(joined);
    }
    let source = match file.description().format {
        Format::Source => file.clone(),
        _ => file.embedded_source().or_else(|| file.source_beside())?,
    };
    fpgart_fallback::joined_kernels(&source.source().flatten(options).ok()?)
}

#[cfg(not(feature = "fallback"))]
fn joined_in_source(_: &Program, _: &Bitstream, _: &BuildOptions) -> Option<Vec<Vec<String>>> {
    None
}
