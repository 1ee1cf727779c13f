"""The wire protocol: a target in another process, in any language. See docs/wire.md."""
