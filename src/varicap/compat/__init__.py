"""pycocoevalcap's classes over varicap's metrics."""
