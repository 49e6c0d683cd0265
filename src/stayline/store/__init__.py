"""The journal, the session index, ownership and sealed keys."""
