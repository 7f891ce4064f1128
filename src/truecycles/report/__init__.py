"""Presentation. `content` fills the model in `document`; `terminal`, `markdown` and `html` write it."""
