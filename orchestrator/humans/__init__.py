"""Rating studies: a blinded page made from trials, and what its raters' files come to."""
