"""The bundled backbone, which sees and plans against the reference line."""
