from mindpace.cli import main

main()
