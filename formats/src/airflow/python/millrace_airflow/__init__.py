"""What Millrace runs inside a user's Airflow 2 or 3, on Python 3.8 or later."""
