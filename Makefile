.PHONY: demo test lint stacks bench fuzz

FUZZ_SECONDS ?= 60
STACKS := $(or $(FPGART_TEST_STACKS),$(HOME)/.cache/fpgart-test)

demo:
	scripts/setup.sh pocl
	cargo build --release --example systolic
	timeout 300 target/release/examples/systolic

test: stacks lint
	cargo test --workspace --no-run
	scripts/on-stack.sh pocl cargo test --workspace
	scripts/test-install.sh

lint: stacks
	cargo fmt --all --check
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	cargo clippy --workspace --all-targets -- -D warnings
	cargo clippy --no-default-features -- -D warnings
	cargo clippy --manifest-path fuzz/Cargo.toml --target-dir target -- -D warnings
	$(STACKS)/python/bin/ruff check --no-cache tests
	$(STACKS)/python/bin/ruff format --no-cache --check tests
	RUSTDOCFLAGS="-D warnings" cargo doc --no-deps

stacks:
	scripts/setup.sh stacks

bench: stacks
	cargo bench --no-run
	for stack in pocl emulator xrt; do scripts/on-stack.sh $$stack cargo bench -q --bench launch || exit; done
	cargo bench -q --bench inspect

fuzz:
	cargo fuzz --version || cargo install cargo-fuzz
	cargo run -q --manifest-path fuzz/Cargo.toml --example seeds --target-dir target -- fuzz/corpus
	for target in $$(cargo fuzz list); do \
		cargo +nightly fuzz run $$target -- -max_total_time=$(FUZZ_SECONDS) -timeout=1 -malloc_limit_mb=64 || exit; \
	done
