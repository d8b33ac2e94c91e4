"""From raw values to network inputs. Every step is fitted on training samples."""
