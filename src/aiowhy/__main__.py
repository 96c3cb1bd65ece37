from aiowhy.cli import main

main()
