"""Outbound connections under the operator's policy, and the channel between workers.

The model hub, S3, PostgreSQL and trace clients open their own, to addresses that the operator set.
"""
