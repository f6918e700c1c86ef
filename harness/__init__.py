"""What tests and benchmarks share: real servers, fake accelerators and made-up footage."""
