"""`acap-report`: one page that compares finished runs. It simulates nothing."""
