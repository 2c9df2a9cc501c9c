"""Writing systems whose words cannot be found by splitting at spaces."""

# Thai, Japanese kana and Chinese characters, as ranges for a regular expression's character class.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
