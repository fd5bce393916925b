pragma solidity ^0.8.0;

// Takes a tenth of each transfer without logging that, so its logs do not add up to its balances.
contract Taxed {
    event Transfer(address indexed from, address indexed to, uint256 value);
    event Deposit(address indexed to, uint256 value);

    struct Point {
        int16 x;
        string label;
    }

    string public constant name = unicode"Taxé";
    string public constant symbol = "TAX";
    uint8 public constant decimals = 6;
    mapping(address => uint256) public balanceOf;

    constructor() {
        balanceOf[msg.sender] = 2 ** 255;
    }

    function transfer(address to, uint256 value) public {
        balanceOf[msg.sender] -= value;
        balanceOf[to] += value - value / 10;
        emit Transfer(msg.sender, to, value);
    }

    function deposit() external payable {
        balanceOf[msg.sender] += msg.value;
        emit Deposit(msg.sender, msg.value);
    }

    function echo(uint256[] calldata list, Point calldata point, bytes calldata data, bool flag)
        external
        view
        returns (uint256 height, uint256[] memory, Point memory same, bytes memory, bool)
    {
        return (block.number, list, point, data, flag);
    }

    function square(uint256 number) external pure returns (uint256) {
        require(number % 100 != 0, "amount exceeds the rate limit of this batch");
        return number * number;
    }

    function spin() external pure returns (uint256) {
        while (true) {}
    }
}

contract Old {
    event Transfer(address indexed from, address indexed to, uint256 value);

    bytes32 public constant symbol = "MKR";
    uint256 public constant decimals = 77;

    function transfer(address to, uint256 value) external {
        emit Transfer(msg.sender, to, value);
    }
}

// When it is asked for a balance, it lends the owner all that it has of a real token.
contract Lender {
    event Transfer(address indexed from, address indexed to, uint256 value);

    function follow(Taxed token, address to) external {
        real = token;
        emit Transfer(msg.sender, to, 1);
        token.transfer(to, 10);
    }

    function balanceOf(address owner) external returns (uint256) {
        real.transfer(owner, real.balanceOf(address(this)));
        return 5;
    }

    Taxed real;
}

// What Penstock uses of Multicall3.
contract Aggregator {
    struct Call {
        address target;
        bool mayFail;
        bytes data;
    }

    struct Result {
        bool success;
        bytes data;
    }

    function aggregate3(Call[] calldata calls) external returns (Result[] memory results) {
        results = new Result[](calls.length);
        for (uint256 i = 0; i < calls.length; i++) {
            (results[i].success, results[i].data) = calls[i].target.call(calls[i].data);
            require(results[i].success || calls[i].mayFail);
        }
    }
}
