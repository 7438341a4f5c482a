from kblend.cli import main

main(prog_name="kblend")
