"""The rules that vmalert evaluates."""
