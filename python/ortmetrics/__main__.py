from ortmetrics._cli import main

main()
