"""SPICE (Anderson et al., 2016): exact graph scoring behind a replaceable parser."""
