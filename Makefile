.PHONY: demo test test-arm test-new-pocl test-new-xrt oldest-rust lint stacks bench bench-card fuzz install

PREFIX ?= /usr/local
ARM ?= aarch64 armv7
FUZZ_SECONDS ?= 60
STACKS := $(or $(FPGART_TEST_STACKS),$(HOME)/.cache/fpgart-test)
XRT := $(STACKS)/xrt
# These need an MPI, libOpenCL, libFuzzer or a cross compiler, and so are apart from the workspace.
APART := benches/peers fuzz tests/arm $(if $(shell command -v mpicc),examples/mpi)

demo:
	scripts/setup.sh pocl
	cargo build --example systolic --no-default-features --features fallback
	timeout 300 target/debug/examples/systolic

test: stacks
	$(MAKE) lint
	if command -v mpicc; then cargo build --manifest-path examples/mpi/Cargo.toml --target-dir target/examples-mpi; fi
	cargo test --workspace --no-run
	scripts/on-stack.sh pocl cargo test --workspace
	scripts/test-install.sh

test-arm:
	scripts/test-arm.sh $(ARM)

# The release that Cargo.toml promises is enough.
oldest-rust: RELEASE = $(shell sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
oldest-rust:
	[ -e $(STACKS)/rust-$(RELEASE)/bin/cargo ] || micromamba create -qy -p $(STACKS)/rust-$(RELEASE) -c conda-forge rust=$(RELEASE)
	RUSTC=$(STACKS)/rust-$(RELEASE)/bin/rustc $(STACKS)/rust-$(RELEASE)/bin/cargo check --locked --workspace --lib --bins --examples --target-dir target/oldest-rust

# Debian's pocl is old, and newer ones optimise kernels in other ways.
test-new-pocl: stacks
	[ -e $(STACKS)/pocl-7.1/lib/libpocl.so.2 ] || micromamba create -qy -p $(STACKS)/pocl-7.1 -c conda-forge pocl-core=7.1 pocl-cpu=7.1
	cargo test --workspace --no-run
	FPGART_TEST_POCL=$(STACKS)/pocl-7.1/lib/libpocl.so.2 timeout 1800 cargo test --workspace --test it -- ::Pocl dataflow:: exec:: anydsl::

test-new-xrt: stacks
	scripts/setup.sh new-xrt
	scripts/test-new-xrt.sh

lint: stacks
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	for features in "" fallback; do cargo clippy --no-default-features --features "$$features" -- -D warnings || exit; done
	for crate in $(APART); do \
		cargo fmt --check --manifest-path $$crate/Cargo.toml && \
		cargo clippy --manifest-path $$crate/Cargo.toml --target-dir target --all-targets -- -D warnings || exit; \
	done
	clang-tidy --quiet tests/hosts/extensions.c tests/hosts/for_boards.c tests/hosts/mistakes.c tests/hosts/parts.c --
	for vendor in intel xilinx; do \
		clang-tidy --quiet --header-filter=sdk-headers tests/hosts/banks.c -- -Iplatform-shims/sdk-headers/$$vendor || exit; \
	done
	clang-tidy --quiet --header-filter=sdk-headers tests/hosts/platforms.cpp tests/hosts/example_helpers.cpp tests/hosts/pipeline.c -- -Iplatform-shims/sdk-headers/intel
	clang-tidy --quiet --header-filter=dataflow.h crates/dataflow/tests/tasks.c -- -Icrates/dataflow/src
	[ ! -e $(XRT)/include/xrt ] || clang-tidy --quiet tests/hosts/native.cpp tests/hosts/mailbox.cpp benches/card/launch.cpp -- -std=c++17 -isystem $(XRT)/include/xrt
	scripts/lint-hls.sh
	$(STACKS)/python/bin/ruff check --no-cache tests
	$(STACKS)/python/bin/ruff format --no-cache --check tests
	RUSTDOCFLAGS="-D warnings" cargo doc --no-deps

stacks:
	scripts/setup.sh stacks

bench: stacks
	cargo build --release --workspace
	cargo bench --no-run
	cargo build --release --manifest-path benches/peers/Cargo.toml --target-dir target
	for stack in pocl emulator xrt; do scripts/on-stack.sh $$stack target/release/fpgart-peers target/release || exit; done
	for stack in pocl emulator xrt; do scripts/on-stack.sh $$stack cargo bench -q --bench launch --bench timeline || exit; done
	scripts/setup.sh packages oclgrind
	scripts/on-stack.sh emulator cargo bench -q --bench dataflow --bench designs
	scripts/on-stack.sh pocl cargo bench -q --bench stream --bench inspect --bench hls
	$(MAKE) bench-card

bench-card: stacks
	cargo build --release --workspace
	$(CXX) -O2 -std=c++17 -I$(XRT)/include/xrt benches/card/launch.cpp -o target/card-launch -L$(XRT)/lib -lxrt_coreutil -luuid
	XILINX_XRT=$(XRT) LD_LIBRARY_PATH=$(XRT)/lib timeout 300 target/release/fpgart exec --as xilinx --source benches/card/count.cl -- target/card-launch

# RUSTC_BOOTSTRAP lets a stable compiler take the sanitizer's flags.
fuzz:
	cargo fuzz --version || cargo install --locked cargo-fuzz
	cargo run -q --manifest-path fuzz/Cargo.toml --example seeds --target-dir target -- fuzz/corpus
	for target in $$(cargo fuzz list); do \
		RUSTC_BOOTSTRAP=1 cargo fuzz run $$target -- -max_total_time=$(FUZZ_SECONDS) -timeout=1 -malloc_limit_mb=64 || exit; \
	done

install: BUILT ?= target/release
install: ROOT = $(DESTDIR)$(PREFIX)
install:
	[ "$(BUILT)" != target/release ] || cargo build --release -p fpgart -p fpgart-anydsl
	install -D -t "$(ROOT)/bin" $(BUILT)/fpgart
	install -D -t "$(ROOT)/lib/fpgart" $(BUILT)/libruntime.so $(wildcard $(BUILT)/examples/libfpgart_opencl.so $(BUILT)/examples/libfpgart_card.so)
	mkdir -p "$(ROOT)/share"/man/man1 "$(ROOT)/share"/bash-completion/completions
	mkdir -p "$(ROOT)/share"/zsh/site-functions "$(ROOT)/share"/fish/vendor_completions.d
	$(BUILT)/fpgart generate man >"$(ROOT)/share/man/man1/fpgart.1"
	$(BUILT)/fpgart generate bash >"$(ROOT)/share/bash-completion/completions/fpgart"
	$(BUILT)/fpgart generate zsh >"$(ROOT)/share/zsh/site-functions/_fpgart"
	$(BUILT)/fpgart generate fish >"$(ROOT)/share/fish/vendor_completions.d/fpgart.fish"
