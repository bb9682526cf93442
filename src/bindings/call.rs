//! A kernel with its arguments.

use crate::{Arg, Bound, Extent, Group, Kernel, Launch, Result, Timing};

/// A kernel with its `N` arguments, as a generated method returns it.
#[must_use = "nothing starts before `run` or `launch`"]
pub struct Call<'a, const N: usize> {
    kernel: Kernel,
    args: [Arg<'a>; N],
}

impl<'a, const N: usize> Call<'a, N> {
    #[doc(hidden)]
    pub fn new(kernel: &Kernel, args: [Arg<'a>; N]) -> Self {
        Self { kernel: kernel.clone(), args }
    }

    /// As [`Kernel::global_size`].
    pub fn global_size(self, size: impl Into<Extent>) -> Self {
        Self { kernel: self.kernel.global_size(size), ..self }
    }

    /// As [`Kernel::local_size`].
    pub fn local_size(self, size: impl Into<Extent>) -> Self {
        Self { kernel: self.kernel.local_size(size), ..self }
    }

    /// As [`Kernel::on_unit`].
    pub fn on_unit(self, name: &str) -> Result<Self> {
        Ok(Self { kernel: self.kernel.on_unit(name)?, ..self })
    }

    /// Launches the kernel and waits.
    pub fn run(self) -> Result<Timing> {
        self.kernel.run(self.args)
    }

    /// As [`Kernel::launch`].
    pub fn launch(self) -> Result<Launch<'a>> {
        self.kernel.launch(self.args)
    }

    /// As [`Kernel::bind`].
    pub fn bind(self) -> Result<Bound<'a>> {
        self.kernel.bind(self.args)
    }
}

impl<'a> Group<'a> {
    /// Like [`Self::add`], for what a generated method returns.
    pub fn call<const N: usize>(&mut self, call: Call<'a, N>) -> Result<&mut Self> {
        self.add(&call.kernel, call.args)
    }
}
