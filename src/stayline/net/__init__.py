"""The only place that opens outbound connections, under the operator's policy."""
