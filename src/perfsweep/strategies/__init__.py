"""What to run next. A strategy reads only the plan and the stored run, so a resumed run decides the same."""
