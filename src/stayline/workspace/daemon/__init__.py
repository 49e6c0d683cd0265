"""The first process of a workspace, and the only way into it.

It uses the standard library alone, and imports little at first, since every start waits for that.
Each service is a module, loaded on first use, whose `OPERATIONS` are called with a request's
arguments. The server checks those, and trusts nothing that comes back.
"""
