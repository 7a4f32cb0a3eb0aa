from cotkit.records.answers_file import FinalRecord, locked_final_record, read_final_record, save_final_record

__all__ = ["FinalRecord", "locked_final_record", "read_final_record", "save_final_record"]
