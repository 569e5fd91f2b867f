"""The things that can happen to a photo. A stage takes a batch of drafts, and changes them.

A stage that raises `ItemError` must have changed nothing, since it is then given each draft alone.
"""
