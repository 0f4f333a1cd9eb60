"""What is kept on disk: tasks and run folders, each written whole or not at all."""
