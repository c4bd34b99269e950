"""The half of the driver that schedules pods which others create."""
