exports_files(["operator_table.py"])
