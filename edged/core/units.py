"""Sizes as edged prints them and as the config's `_mb` keys mean them: in powers of ten."""

MB = 1_000_000
GB = 1000 * MB
