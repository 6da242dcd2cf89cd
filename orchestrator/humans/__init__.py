"""The files that go to crowd workers and to raters, and those that come back from them."""
