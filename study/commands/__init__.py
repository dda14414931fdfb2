"""What the ``study`` command does, a module to each verb. They are imported only when called."""
