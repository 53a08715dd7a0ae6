"""The configs of training stacks: a module or a folder each, which declares its `Format`."""
