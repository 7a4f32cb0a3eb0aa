"""The figures. Only this package imports matplotlib."""
