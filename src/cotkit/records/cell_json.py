from cotkit.records.input_tables import load_frame

__all__ = ["load_frame"]
